// Names to suggest for datasets and models.

const LONGEST = 100;

/** The text without what a name may not hold. */
export const asName = (text) => [...text.replace(/[:@/\p{Cc}]/gu, "-")].slice(0, LONGEST).join("");

export const stemOf = (file) => file.name.replace(/(?<=.)\.(gz|bz2|xz|zip)$/i, "").replace(/(?<=.)\.\w+$/, "");
