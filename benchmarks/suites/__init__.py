"""One module per suite. Its `cases(context)` lists the rows, beside our side of each."""
