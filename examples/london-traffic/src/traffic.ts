/** Every question that the page asks of the project's views. */

import { call, predict, query, watch, type Prediction } from "./brackish";
import { crosses, polygonsOf, streetsOf, type Box, type Point, type Street } from "./geometry";
import { featuresAt } from "./london-time";

export interface Disruption {
  id: string;
  modified_at: string;
  severity: string | null;
  category: string | null;
  sub_category: string | null;
  location: string | null;
  comments: string | null;
  advice: string | null;
  starts_at: string | null;
  ends_at: string | null;
  corridors: (string | null)[] | null;
  longitude: number | null;
  latitude: number | null;
}

/** The times of the first and the latest poll. They stay text, since a Date would lose their microseconds. */
export interface Span {
  first: string;
  latest: string;
}

export interface Shape {
  streets: Street[];
  polygons: Point[][][];
}

interface Corridor extends Box {
  corridor: string;
  name: string;
  observations: number;
}

export interface Forecast extends Corridor, Prediction {
  /** How many polls the model has seen on that weekday or in that hour, whichever is fewer. */
  similarPolls: number;
}

export function watchPolls(onSpan: (span: Span | null) => void, onFailure: (error: unknown) => void): void {
  const sql = "SELECT min(polled_at) AS first, max(polled_at) AS latest FROM poll_times HAVING count(*) > 0";
  watch(sql, (rows) => onSpan((rows as Span[])[0] ?? null), onFailure);
}

/** The nearest poll on that side of the time. */
export async function pollNear(side: "<" | ">", time: string): Promise<string | null> {
  const nearest = side === "<" ? "max" : "min";
  const sql = `SELECT ${nearest}(polled_at) AS poll FROM poll_times WHERE polled_at ${side} CAST($1 AS TIMESTAMP)`;
  const [row] = await query<{ poll: string | null }>(sql, time);
  return row?.poll ?? null;
}

export const currentDisruptions = () => query<Disruption>("SELECT * FROM current_disruptions");

export const disruptionsIn = (poll: string) =>
  query<Disruption>("SELECT * FROM disruption_history WHERE polled_at = CAST($1 AS TIMESTAMP)", poll);

export async function shapeOf({ id, modified_at }: Disruption): Promise<Shape> {
  const sql = "SELECT streets, area FROM disruptions WHERE id = $1 AND modified_at = CAST($2 AS TIMESTAMP)";
  const [row] = await query<{ streets: unknown; area: unknown }>(sql, id, modified_at);
  return { streets: streetsOf(row?.streets), polygons: polygonsOf(row?.area) };
}

export const versionsBefore = ({ id, modified_at }: Disruption) =>
  query<Disruption>(
    "SELECT * FROM versions WHERE id = $1 AND modified_at < CAST($2 AS TIMESTAMP) ORDER BY modified_at DESC LIMIT 20",
    id,
    modified_at,
  );

/** For the corridors that the line crosses, likeliest first. */
export async function forecastAlong(line: Point[], departure: number): Promise<Forecast[]> {
  const corridors = await query<Corridor>(
    `SELECT corridor, coalesce(name, corridor) AS name, west, south, east, north, observations
     FROM corridors WHERE west + south + east + north IS NOT NULL ORDER BY corridor`,
  );
  if (corridors.length === 0) throw new Error("no corridor statuses have come from TfL yet");
  const crossed = corridors.filter((corridor) => crosses(line, corridor));
  if (crossed.length === 0) return [];
  const weights = await query<{ feature: string; examples: number; batch_weight: number | null }>(
    "SELECT feature, examples, batch_weight FROM system.model_weights WHERE model = 'disrupted'",
  );
  // Before its first fit, the model gives every corridor about even odds.
  if (!weights.some(({ batch_weight }) => batch_weight)) {
    throw new Error("the model is first fitted at the next recompute, in a few minutes");
  }
  const features = featuresAt(departure);
  const examples = Object.entries(features).map(
    ([name, value]) => weights.find(({ feature }) => feature === `${name}=${value}`)?.examples ?? 0,
  );
  const similarPolls = Math.min(...examples) / corridors.length;
  const rows = crossed.map(({ corridor }) => ({ corridor, ...features }));
  const predictions = await predict("disrupted", rows);
  return crossed
    .map((corridor, at) => ({ ...corridor, ...(predictions[at] as Prediction), similarPolls }))
    .sort((one, other) => other.probability - one.probability);
}

/** Why no polls are coming, if the server knows. */
export async function pollingTrouble(): Promise<string | null> {
  const { sources } = await call<{ sources: { name: string; state: string; failure: string | null }[] }>("v1/status");
  const source = sources.find(({ name }) => name === "tfl_disruptions");
  if (!source || source.state === "running") return null;
  return source.failure ? `Polling TfL fails: ${source.failure}` : `Polling TfL is ${source.state}.`;
}
