"""Columns to terms, splits and folds, and passes over blocks of rows."""
