"""The Parquet archive: its folder and files, feeding them to a reading, and the archiver."""
