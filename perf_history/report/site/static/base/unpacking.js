// Undoes what packing.py does.
"use strict";

const ARRAY_TYPES = { f4: Float32Array, f8: Float64Array, i4: Int32Array };

function records({ keys, rows }) {
  // Copies of one object share its layout, which is several times as fast as adding the keys to each.
  const blank = Object.fromEntries(keys.map((key) => [key, null]));
  return rows.map((row) => {
    const record = { ...blank };
    for (let index = 0; index < keys.length; index++) record[keys[index]] = row[index];
    return record;
  });
}

// A part of a column, or all of it. A page needs few of a million points, so no more is decoded than is asked for.
function unpack(packed, start = 0, stop = packed.length) {
  const part = packed.type ? binaryPart(packed, start, stop) : runsPart(packed, start, stop);
  if (packed.counting) for (let index = 0; index < part.length; index++) part[index] += start + index;
  return part;
}

function runsPart({ values, starts }, start, stop) {
  const part = new Float64Array(stop - start);
  for (let run = countUpTo(starts, start) - 1; starts[run] < stop; run++) {
    part.fill(values[run] ?? NaN, Math.max(starts[run] - start, 0), (starts[run + 1] ?? stop) - start);
  }
  return part;
}

// Four characters hold three bytes, so three numbers always start on a whole character.
function binaryPart({ type, base64 }, start, stop) {
  const [first, size] = [start - (start % 3), ARRAY_TYPES[type].BYTES_PER_ELEMENT];
  const bytes = bytesOf(base64.slice((first / 3) * 4 * size, Math.ceil(stop / 3) * 4 * size));
  return new ARRAY_TYPES[type](bytes.buffer, (start - first) * size, stop - start);
}

function bytesOf(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}
