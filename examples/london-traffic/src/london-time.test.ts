import { expect, test } from "vitest";
import { featuresAt, instantOf, readingAt } from "./london-time";

test.each([
  ["2025-01-15T08:30:00Z", "2025-01-15T08:30:00"],
  ["2025-07-15T23:30:00Z", "2025-07-16T00:30:00"],
  ["2025-03-30T00:59:59Z", "2025-03-30T00:59:59"],
  ["2025-03-30T01:00:00Z", "2025-03-30T02:00:00"],
  ["2025-10-25T23:59:59Z", "2025-10-26T00:59:59"],
  ["2025-10-26T01:30:00Z", "2025-10-26T01:30:00"],
])("at %s London's clocks read %s", (utc, reading) => {
  expect(readingAt(Date.parse(utc))).toBe(reading);
  expect(instantOf(reading)).toBe(Date.parse(utc));
});

test("an unfinished input is no reading", () => {
  expect(["", "2025-13-01T00:00", "20255-01-01T00:00"].map(instantOf)).toEqual([null, null, null]);
});

test("the weekend begins and ends at London's midnight", () => {
  expect(featuresAt(Date.parse("2025-07-18T22:59:00Z"))).toEqual({ weekday: "Fri", hour: "weekday 23" });
  expect(featuresAt(Date.parse("2025-07-18T23:00:00Z"))).toEqual({ weekday: "Sat", hour: "weekend 00" });
  expect(featuresAt(Date.parse("2025-07-20T22:59:00Z"))).toEqual({ weekday: "Sun", hour: "weekend 23" });
  expect(featuresAt(Date.parse("2025-07-20T23:00:00Z"))).toEqual({ weekday: "Mon", hour: "weekday 00" });
});
