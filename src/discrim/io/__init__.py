"""Files: models, tables and rasters."""
