/** London's clock, whatever zone the browser is in. A reading is written as in a datetime-local input. */

const HOUR_MS = 3_600_000;
const WEEKDAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const zone = { timeZone: "Europe/London" };
const offsets = new Intl.DateTimeFormat("en-GB", { ...zone, timeZoneName: "shortOffset" });
const minutes = new Intl.DateTimeFormat("en-GB", { ...zone, dateStyle: "medium", timeStyle: "short" });
const seconds = new Intl.DateTimeFormat("en-GB", { ...zone, dateStyle: "medium", timeStyle: "medium" });

const offsetMs = (instant: number) => Number(/GMT\+(\d)/.exec(offsets.format(instant))?.[1] ?? 0) * HOUR_MS;

export const readingAt = (instant: number) => new Date(instant + offsetMs(instant)).toISOString().slice(0, 19);

/** Of the hour that autumn repeats, this gives the second pass. Null if the text is no reading. */
export function instantOf(reading: string): number | null {
  const asUtc = Date.parse(`${reading}Z`);
  return Number.isNaN(asUtc) || !/^\d{4}-/.test(reading) ? null : asUtc - offsetMs(asUtc);
}

/** The features of the model `disrupted` in corridors.sql, apart from the corridor. */
export function featuresAt(instant: number): { weekday: string; hour: string } {
  const reading = readingAt(instant);
  const day = new Date(`${reading}Z`).getUTCDay();
  return { weekday: WEEKDAYS[day] ?? "", hour: `${day % 6 === 0 ? "weekend" : "weekday"} ${reading.slice(11, 13)}` };
}

export const toMinute = (time: string | number | null) => (time === null ? "" : minutes.format(new Date(time)));
export const toSecond = (time: string | number) => seconds.format(new Date(time));
