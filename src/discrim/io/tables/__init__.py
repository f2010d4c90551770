"""Tables in files: one block-wise reader, and fitting and predicting through it.

Input flows one way. `opening` turns a path into a `Sheet` of blocks, and `cells` reads their
values. `column_profile` and `table_profile` add up what the blocks hold, `roles` decides from that
which columns are features, and `training` turns the blocks into labeled rows.
"""

from discrim.io.tables.fitting import TableFit, fit_table
from discrim.io.tables.prediction import Predictions, predict_table
from discrim.io.tables.reading import Table, read_table

__all__ = ["Predictions", "Table", "TableFit", "fit_table", "predict_table", "read_table"]
