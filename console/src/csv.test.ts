import { expect, test } from "vitest";
import { LongNumber } from "./api/client";
import { toCsv } from "./csv";

test.each([
  ["=1+1", `"'=1+1"`],
  ["+1", `"'+1"`],
  ["-1", `"'-1"`],
  ["@SUM(A1)", `"'@SUM(A1)"`],
  ["  =1", `"'  =1"`],
  ["\tx", `"'\tx"`],
  ["＝1", `"'＝1"`],
  ["a;=1", `"a;'=1"`],
  ["a\n=1", `"a\n'=1"`],
  ['say "hi", twice', `"say ""hi"", twice"`],
  ["a=b", `"a=b"`],
  ["", `""`],
  [null, ""],
  [-1.5, "-1.5"],
  [true, "true"],
  [new LongNumber("-9007199254740993"), "-9007199254740993"],
  [["a", 1], `"[""a"",1]"`],
])("%j is written as %j", (value, cell) => {
  expect(toCsv({ columns: [{ name: "=v", type: "TEXT" }], rows: [{ "=v": value }] })).toBe(
    `\uFEFF"'=v"\r\n${cell}\r\n`,
  );
});
