"""Every input and output of the stream, as Parquet files that manifests make visible."""
