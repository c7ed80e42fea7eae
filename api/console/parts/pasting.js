// Text that stands in for a file: pasted, or the rejected rows that another page hands over.

/** {text, dataset}, and {name, mode} for rejected rows. It outlives the page, until it is sent. */
export const pasted = { draft: null };

export function decoderOf(encoding = "utf-8") {
  try {
    return new TextDecoder(encoding.replace("-sig", "").replace(/^utf-16-/, "utf-16").replace(/^euc_/, "euc-"), { fatal: true });
  } catch {
    return null;
  }
}

/** In the encoding that the file will be read in. A browser writes only UTF-8 by itself. */
export function fileOf({ text, name = "pasted.txt" }, encoding) {
  const label = decoderOf(encoding)?.encoding;
  if (label === "utf-8") return new File([text], name);
  const decoder = new TextDecoder(label ?? "utf-8");
  // Browsers read the ISO encodings' control codes as Windows has them.
  const isUsable = (byte) => byte < 0x80 || byte > 0x9f || /^(cp|windows)/.test(encoding);
  const table = new Map([...Array(256).keys()].filter(isUsable).map((byte) => [decoder.decode(Uint8Array.of(byte)), byte]));
  const content = Uint8Array.from(text, (character) => table.get(character) ?? 0);
  if (!label || decoder.decode(content) !== text) {
    throw new Error(`This text cannot be written in ${encoding} here. Save it in that encoding, and choose the file.`);
  }
  return new File([content], name);
}
