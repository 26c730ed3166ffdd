"""From files to columns of numbers, a batch at a time.

`table` joins the files. `delimited` and `parquet` each query one file through DuckDB, and `columns`
checks the cells that they return. Every refusal is a ValueError that is fit to show.
"""
