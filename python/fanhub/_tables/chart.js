// The browser's side of ChartWidget. plotly.js comes before this, in the same module.

const plotly = window.Plotly;
const COLOURS = [
  "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd",
  "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf",
];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const GRID = "rgba(128, 128, 128, 0.2)";

// Plotly shows a number as local time, and text as it is written.
const toText = (ms) => new Date(ms).toISOString().slice(0, -1);
const toMs = (text) => {
  const [day, time = "00:00"] = text.split(/[ T]/);
  return Date.parse(`${day}T${time.length === 2 ? `${time}:00` : time}Z`);
};

function tracesOf({ lines, points }) {
  let at = points.byteOffset;
  const take = (size) => new Float64Array(points.buffer.slice(at, (at += size)));
  return lines.map(({ name, colour, size }) => ({
    name,
    uid: `line${colour}`,
    x: Array.from(take(size), toText),
    y: take(size),
    mode: "lines",
    line: {
      width: 1.5,
      color: COLOURS[colour % COLOURS.length],
      dash: DASHES[Math.floor(colour / COLOURS.length) % DASHES.length],
    },
    hoverlabel: { namelength: -1 },
  }));
}

function layoutOf(given, gaps, textColour) {
  const layout = structuredClone(given);
  const marks = gaps.map(toText).map((x) => ({
    type: "line",
    x0: x,
    x1: x,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: "red", dash: "dot", width: 1.5 },
  }));
  return {
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    // The reader's zoom and hidden lines outlast each redrawing.
    uirevision: "live",
    ...layout,
    font: { color: textColour, ...layout.font },
    xaxis: { gridcolor: GRID, ...layout.xaxis },
    yaxis: { gridcolor: GRID, zerolinecolor: GRID, ...layout.yaxis },
    shapes: [...(layout.shapes ?? []), ...marks],
  };
}

function render({ model, el }) {
  const graph = el.appendChild(document.createElement("div"));
  const note = el.appendChild(document.createElement("div"));
  el.classList.add("fanhub-chart");
  el.style.color = "var(--jp-content-font-color1, inherit)";
  note.style.cssText = "min-height: 1.4em; font-size: 12px; opacity: 0.75; margin-left: 50px";
  let pending = 0;
  let dragging = false;
  let drawn = false;

  function tellZoom() {
    const { autorange, range } = graph.layout.xaxis;
    const edges = autorange ? [] : range.map(toMs);
    model.set("zoom", edges.every(Number.isFinite) ? edges : []);
    model.save_changes();
  }

  async function draw() {
    pending = 0;
    // Redrawing would end a drag.
    if (dragging) return;
    const frame = model.get("frame");
    const layout = layoutOf(model.get("plot_layout"), frame.gaps, getComputedStyle(el).color);
    const options = { displaylogo: false, typesetMath: false, doubleClick: "autosize" };
    await plotly.react(graph, tracesOf(frame), layout, options);
    if (drawn) return;
    drawn = true;
    graph.on("plotly_relayout", tellZoom);
    // A page that has been reloaded is zoomed out, whatever the kernel last heard.
    tellZoom();
  }

  // However many frames come while the page is busy or hidden, only the last is drawn.
  const schedule = () => (pending ||= requestAnimationFrame(draw));
  const showNote = () => (note.textContent = model.get("note"));
  const release = () => {
    if (dragging) setTimeout(schedule);
    dragging = false;
  };
  const sizes = new ResizeObserver(() => drawn && graph.offsetWidth && plotly.Plots.resize(graph));

  graph.addEventListener("pointerdown", () => (dragging = true), true);
  for (const end of ["pointerup", "pointercancel"]) window.addEventListener(end, release, true);
  sizes.observe(el);
  model.on("change:frame", schedule);
  model.on("change:plot_layout", schedule);
  model.on("change:note", showNote);
  schedule();
  showNote();

  return () => {
    cancelAnimationFrame(pending);
    sizes.disconnect();
    for (const end of ["pointerup", "pointercancel"]) window.removeEventListener(end, release, true);
    plotly.purge(graph);
  };
}

export default { render };
