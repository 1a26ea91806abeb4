"""Making archives, and reading their folders as other programs do."""

import duckdb

DAY = 86_400_000
MONDAY = 1_714_348_800_000


def archive(hub, **options):
    with hub.archiver(**options) as archiver:
        archiver.flush()
    return archiver.stats()


def sql(folder, query):
    with duckdb.connect() as database:
        database.sql(f"create view archive as from '{folder}/**/*.parquet'")
        return database.sql(query).fetchall()


def entry_ids(folder):
    """In order, with any repeats."""
    found = sql(folder, "select id from archive where field_values is not null")
    return sorted((each for (each,) in found), key=lambda each: [*map(int, each.split("-"))])


def files(folder):
    return sorted(folder.glob("*/*.parquet"), key=lambda path: path.name)


def add_days(redis, days, first=0, stream="DeviceData"):
    """Three entries a day, with their Ids counting on. Returns their ids."""
    return [
        redis.add({"Id": n, "DeviceId": n % 3}, stream, id=f"{MONDAY + n // 3 * DAY + n}-0")
        for n in range(3 * first, 3 * (first + days))
    ]
