"""Table files: CSV, TSV, xlsx and Parquet.

`reading` and `writing` are the way in. A CSV file or a workbook is read in three steps. First,
`csv_blocks` or `sheet_blocks` cuts it into `blocks` of text cells. Then `header` finds the column
names and the rows of data. Last, `cell_types` gives each column its type. Parquet needs none of
these steps.
"""
