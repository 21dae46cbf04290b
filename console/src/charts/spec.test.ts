import { expect, test } from "vitest";
import { bars } from "./marks";
import { plot, readSpec } from "./spec";

const columns = [
  { name: "day", type: "DATE" },
  { name: "url", type: "TEXT" },
  { name: "n", type: "BIGINT" },
];
const answer = (...rows: [number, string, number][]) => ({
  columns,
  rows: rows.map(([day, url, n]) => ({ day: `1970-01-0${day}`, url, n })),
});

test("each value of a column becomes a series along the times in order", () => {
  const plotted = plot({ type: "line", series: "url" }, answer([2, "b", 5], [1, "a", 1], [2, "a", 2]));
  expect(plotted).toEqual({
    axis: "time",
    xs: [0, 86_400],
    notes: [],
    series: [
      { label: "a", values: [1, 2] },
      { label: "b", values: [null, 5] },
    ],
  });
});

test("the links' part of a bar is what the batch view lacks, and the bar ends at the answer", () => {
  const plotted = plot(
    { type: "bar" },
    answer([1, "a", 10], [2, "a", 3], [3, "a", 4]),
    answer([1, "a", 7], [3, "a", 6]),
  );
  expect(bars(plotted?.series ?? [])).toMatchObject([
    { values: [7, 0, 6], tops: [7, 0, 4] },
    { values: [3, 3, -2], tops: [10, 3, 4] },
  ]);
});

test("the user is told of rows that are added up", () => {
  const plotted = plot({ type: "bar" }, answer([1, "a", 1], [1, "b", 2]));
  expect(plotted).toMatchObject({ series: [{ values: [3] }], notes: ["Rows with the same day are added up."] });
});

test.each([null, 7, "bar", { type: "pie", x: [] }])("the saved chart %j is a table", (saved) => {
  expect(readSpec(saved)).toEqual({ type: "table", split: false });
});
