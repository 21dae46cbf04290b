import { make } from "./dom";

/** TfL's grades, mildest first. */
const GRADES = ["minimal", "moderate", "serious", "severe"];

/** From 1 up, or 0 for a severity that is missing or new. */
export const rank = (severity: string | null) => GRADES.indexOf(severity?.toLowerCase() ?? "") + 1;

/** The class that gives a severity its colour. */
export const grade = (severity: string | null) => GRADES[rank(severity) - 1] ?? "ungraded";

export const badge = (severity: string | null, text = severity ?? "Unknown") =>
  make("span", { className: `badge ${grade(severity)}` }, text);
