import { expect, test } from "vitest";
import { checked } from "./settings";

test("a service that is not named is off", () => {
  expect(checked({ high: 0.9 })).toMatchObject({ tiles: "", router: "", place_search: "", high: 0.9 });
});

test.each([
  [{ tile: "" }, "unknown key `tile`"],
  [{ high: "0.5" }, "`high` in [pages.settings] must be a number"],
  [{ medium: 25, high: 50 }, "`high` ≤ 1"],
  [{ medium: 0.6 }, "`medium` ≤ `high`"],
])("%j is refused", (given, words) => {
  expect(() => checked(given)).toThrow(words);
});
