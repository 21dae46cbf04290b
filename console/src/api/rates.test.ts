import { expect, test } from "vitest";
import { Meter } from "./rates";

test("a rate needs two samples, forgets old ones, and is never negative", () => {
  const meter = new Meter();
  const rate = (seconds: number, count: number) => meter.rates(seconds * 1000, new Map([["a", count]])).get("a");
  expect([rate(0, 100), rate(2, 120), rate(62, 120), rate(63, 5), rate(64, 8)]).toEqual([
    undefined,
    10,
    0,
    undefined,
    3,
  ]);
});
