"""Renders stored results as pages, tables, plots and text. Nothing here trains.

Start at `write.write_report`. `contents` makes a report's sections from three kinds of part:

- The results of a run or a sweep, which `runs` reads and shows.
- Each other study, such as an audit. It has its own section, and `studies.reports` lists those.
- The `overview`, which is the one table of a report on several folders.

All are made of `parts`, and `page` turns them into HTML. `terminal` prints the same results, and
`contact_sheet` serves `dsb inspect`.
"""
