#include "table/arrow.hpp"

#include <array>
#include <utility>

#include "base/error.hpp"
#include "record/numbers.hpp"

namespace fanhub::table {
namespace {

// In the order of Type. Texts have 64-bit offsets, which pandas takes without a copy.
constexpr std::array formats{"n", "b", "l", "L", "g", "tsn:UTC", "U", "Z"};
constexpr std::int64_t nullable = 2;

struct Loan {
  std::shared_ptr<const Array> array;
  std::array<const void*, 3> buffers;
};

void release_array(ArrowArray* exported) {
  const std::unique_ptr<Loan> loan(static_cast<Loan*>(exported->private_data));
  exported->release = nullptr;
}

}  // namespace

ArrowSchema export_type(Type type) {
  ArrowSchema schema{};
  schema.format = formats[static_cast<std::size_t>(type)];
  schema.name = "";
  schema.flags = nullable;
  schema.release = [](ArrowSchema* exported) { exported->release = nullptr; };
  return schema;
}

ArrowArray export_array(std::shared_ptr<const Array> array) {
  auto loan = std::make_unique<Loan>();
  loan->buffers = {array->valid.items().data(), array->words.items().data(),
                   array->text.items().data()};
  if (array->type == Type::boolean) loan->buffers[1] = array->truths.items().data();

  ArrowArray exported{};
  exported.length = static_cast<std::int64_t>(array->size);
  exported.null_count = static_cast<std::int64_t>(array->nulls);
  const bool is_text = array->type == Type::text || array->type == Type::binary;
  if (array->type != Type::null) exported.n_buffers = is_text ? 3 : 2;
  exported.buffers = loan->buffers.data();
  exported.release = release_array;
  loan->array = std::move(array);
  exported.private_data = loan.release();
  return exported;
}

Cells::Cells(const ArrowSchema& schema, const ArrowArray& array)
    : array_(&array), doubles_(std::string_view(schema.format) == "g") {
  if (!doubles_ && std::string_view(schema.format) != "Z" &&
      std::string_view(schema.format) != "U") {
    throw Error(Fault::invalid_type, "an array must hold large binaries, large strings or doubles");
  }
}

std::optional<std::string_view> Cells::text(std::size_t row, Arena& arena) const {
  if (is_null(row)) return std::nullopt;
  if (!doubles_) return bytes(row);
  return real_text((static_cast<const double*>(array_->buffers[1]) + array_->offset)[row], arena);
}

OwnedCells::Owner OwnedCells::take_over(ArrowArray& array) {
  const ArrowArray moved = array;
  array.release = nullptr;
  return {new ArrowArray(moved), [](ArrowArray* held) {
            const std::unique_ptr<ArrowArray> freed(held);
            held->release(held);
          }};
}

}  // namespace fanhub::table
