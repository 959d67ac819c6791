// Figures as text.

const written = (value, options) => (value == null ? "–" : value.toLocaleString("en-US", options).replaceAll("-", "−"));

/** That many significant digits, or all of the whole part. */
export function figure(value, digits = 3, signDisplay = "auto") {
  const size = Math.abs(value);
  if (size && (size < 1e-5 || size >= 1e15)) {
    return written(value, { signDisplay, notation: "scientific", maximumSignificantDigits: digits }).toLowerCase();
  }
  const precision = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return written(value, { signDisplay, ...precision });
}

/** With its sign. Given the `largest` of a list, it has no decimals that the largest does not show. */
export function signed(value, largest) {
  const unit = largest ? Math.min(1, 10 ** (Math.floor(Math.log10(largest)) - 2)) : 0;
  return figure(unit ? Math.round(value / unit) * unit : value, 3, "exceptZero");
}

export const percent = (share) => written(share, { style: "percent", minimumFractionDigits: 1 });
