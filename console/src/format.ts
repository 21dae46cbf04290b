// Values as people read them. Times are in UTC, as they are everywhere in Brackish.

import { LongNumber } from "./api/client";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

export const count = (value: number) => whole.format(value);
export const compact = (value: number) => brief.format(value);
export const amount = (value: number) => (Math.abs(value) >= 1000 ? whole : precise).format(value);
export const counted = (value: number, noun: string) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share: number) => `${(share * 100).toFixed(1)}%`;

export const rate = (value: number | undefined) =>
  value === undefined ? "…/s" : `${value > 0 && value < 10 ? value.toFixed(1) : compact(Math.round(value))}/s`;

export function duration(seconds: number) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** In the largest unit that needs no rounding. */
export function exactDuration(seconds: number) {
  if (seconds % 86_400 === 0) return counted(seconds / 86_400, "day");
  if (seconds % 3600 === 0) return `${count(seconds / 3600)} h`;
  return seconds % 60 === 0 ? `${count(seconds / 60)} min` : `${seconds} s`;
}

export const time = (instant: string) => instant.slice(0, 19).replace("T", " ");

/** A moment as a figure and its remark: the time of day, and then the date. */
export function clockAndDate(instant: string | null): [string, string?] {
  if (!instant) return ["none"];
  const [date = "", clock = ""] = instant.split("T");
  return [clock.slice(0, 8), `UTC, ${date}`];
}

export function size(bytes: number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power] ?? ""}`;
}

/** A value of an answer in full. Null is empty. */
export function plain(value: unknown): string {
  if (value === null || value === undefined) return "";
  if (value instanceof LongNumber) return value.digits;
  return typeof value === "string" ? value : JSON.stringify(value);
}

export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
