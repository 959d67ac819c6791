"""Numerical methods. They take arrays and give arrays, and know no table, fold or setting."""
