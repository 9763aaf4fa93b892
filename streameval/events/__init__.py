"""Bytes and tables in; validated columnar batches and rejections out."""
