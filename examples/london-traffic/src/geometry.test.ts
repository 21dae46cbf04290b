import { expect, test } from "vitest";
import { crosses, metresBetween, polygonsOf, streetsOf, type Point } from "./geometry";

const BOX = { west: 0, south: 0, east: 4, north: 2 };
const line = (json: string) => JSON.parse(json) as Point[];

test.each([
  ["passes through with both ends outside", "[[-1,1],[5,1]]", true],
  ["lies inside", "[[1,1],[2,1]]", true],
  ["ends inside", "[[9,9],[1,1]]", true],
  ["cuts a corner", "[[-1,0.5],[1,2.5]]", true],
  ["touches a corner", "[[-1,1],[1,3]]", true],
  ["runs along an edge", "[[4,-1],[4,5]]", true],
  ["stands still inside", "[[1,1],[1,1]]", true],
  ["passes a corner, though their bounds overlap", "[[-2,1],[1,4]]", false],
  ["stops short", "[[-3,1],[-1,1]]", false],
  ["runs beside an edge", "[[5,-1],[5,5]]", false],
  ["goes round", "[[-1,1],[-1,3],[5,3],[5,1]]", false],
  ["is empty", "[]", false],
])("a line that %s", (_, points, expected) => {
  expect(crosses(line(points), BOX)).toBe(expected);
  expect(crosses(line(points).toReversed(), BOX)).toBe(expected);
  expect(crosses(line(points), { west: 4, south: 2, east: 0, north: 0 })).toBe(expected);
});

test("a degree of longitude shrinks with the latitude", () => {
  expect(metresBetween([0, 51], [0, 52]) / 1000).toBeCloseTo(111.2, 1);
  expect(metresBetween([0, 60], [1, 60]) / 1000).toBeCloseTo(55.6, 1);
});

test("segments are JSON within JSON, and broken ones are left out", () => {
  const segments = ["[[1,2],[3,4]]", "[[1,2],", "[[1,2]]", '[[1,2],["a",4]]', null].map((lineString) => ({
    lineString,
  }));
  expect(streetsOf(JSON.stringify([{ name: "[A1] HIGH ROAD", closure: "Open", segments }, null]))).toEqual([
    { name: "[A1] HIGH ROAD", closure: "Open", directions: "", segments: [line("[[1,2],[3,4]]")] },
    { name: "", closure: "", directions: "", segments: [] },
  ]);
  expect([null, "{}", "["].flatMap(streetsOf)).toEqual([]);
});

test("an area is one polygon or several", () => {
  const ring = line("[[0,0],[1,0],[1,1],[0,0]]");
  expect(polygonsOf(JSON.stringify({ type: "Polygon", coordinates: [ring, ring] }))).toEqual([[ring, ring]]);
  expect(polygonsOf({ type: "MultiPolygon", coordinates: [[ring], [], [ring]] })).toEqual([[ring], [ring]]);
  expect([null, "{", { type: "Point", coordinates: [1, 2] }, { type: "Polygon" }].flatMap(polygonsOf)).toEqual([]);
});
