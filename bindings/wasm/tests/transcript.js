// How a conversation is written down. docs/scenarios.md defines it.
import { Buffer } from "node:buffer";

/** @type {Record<string, string>} */
const VISIBLE = { "\n": "↵", "\r": "␍", "\0": "␀" };

/** @param {string} text */
const showText = (text) =>
  text.replace(/[^ -~]/gu, (c) => VISIBLE[c] ?? `‹${c.codePointAt(0)?.toString(16).padStart(2, "0")}›`);

/** @param {Uint8Array} bytes */
const latin1 = (bytes) => Buffer.from(bytes).toString("latin1");

/** @param {Uint8Array} bytes */
export const showBytes = (bytes) => showText(latin1(bytes));

/**
 * @param {unknown} value
 * @returns {string}
 */
export function showValue(value) {
  if (typeof value === "string") return showText(value);
  if (Array.isArray(value)) return value.map(showValue).join(" ");
  if (typeof value !== "object" || value === null) return String(value);
  const fields = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return fields.map(([key, field]) => `${key}=(${showValue(field)})`).join(" ");
}

/** @param {import("../pkg/stomp.js").Frame} frame */
export function showFrame(frame) {
  const headers = frame.headerBytes().map(([name, value]) => `[${showBytes(name)}=${showBytes(value)}]`);
  return `${headers.join("")} "${showBytes(frame.body())}"`;
}

export class Transcript {
  now = 0;
  /** @type {string[]} */
  lines = [];

  /**
   * @param {string} mark
   * @param {string} text
   */
  line(mark, text) {
    this.lines.push(`${String(this.now).padStart(6)} ms  ${mark}  ${text}`.trimEnd());
  }

  /**
   * @param {string} mark
   * @param {Uint8Array} bytes
   */
  buffer(mark, bytes) {
    const parts = latin1(bytes).match(/[^\0]*\0|[^\0]+/g) ?? [];
    parts.forEach((part, number) => {
      if (number > 0 && part === "\n") this.lines[this.lines.length - 1] += "↵";
      else this.line(number > 0 ? " " : mark, showText(part));
    });
  }
}
