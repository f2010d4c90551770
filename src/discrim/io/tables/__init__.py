"""Tables in files: one block-wise reader, and fitting and predicting through it.

`opening` turns a path into a `Sheet` of blocks. `survey` gathers what each column holds, `schema`
decides from that which columns are features, and `training` turns blocks into labeled rows.
"""

from discrim.io.tables.fitting import TableFit, fit_table
from discrim.io.tables.prediction import Predictions, predict_table
from discrim.io.tables.reading import Table, read_table

__all__ = ["Predictions", "Table", "TableFit", "fit_table", "predict_table", "read_table"]
