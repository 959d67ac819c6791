"""R's formulas and expressions as a closed language: text is parsed into a few kinds of node, and never run."""
