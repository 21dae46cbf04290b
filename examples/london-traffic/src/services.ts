/** The router (OSRM's API) and the place search (Nominatim's), which the browser asks directly. */

import { cause } from "./dom";
import { isLine, metresBetween, type Point } from "./geometry";
import { LANDMARKS } from "./sketch";

const PATIENCE_MS = 15_000;
const GREATER_LONDON = "-0.55,51.25,0.35,51.72";

export interface Place {
  name: string;
  point: Point;
}

export interface Route {
  line: Point[];
  metres: number;
  seconds?: number;
  /** Why this is only a straight line. */
  trouble?: string;
}

interface RouterAnswer {
  code?: string;
  routes?: { geometry?: { coordinates?: unknown }; distance: number; duration: number }[];
}

/** An error's message goes on from the service's name. */
async function ask(base: string, path: string, options: Record<string, string>): Promise<unknown> {
  if (!base) throw new Error("is not set up");
  const url = `${base.replace(/\/+$/, "")}/${path}?${new URLSearchParams(options)}`;
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => {
    throw new Error("cannot be reached");
  });
  // OSRM explains a 400 in its body.
  if (!response.ok && response.status !== 400) throw new Error(`answered ${response.status}`);
  return response.json().catch(() => {
    throw new Error("did not answer in JSON");
  });
}

export async function findRoute(router: string, from: Point, to: Point): Promise<Route> {
  try {
    const stops = [from, to].map((point) => point.map((degrees) => degrees.toFixed(6)).join(",")).join(";");
    const options = { overview: "full", geometries: "geojson" };
    const answer = (await ask(router, `route/v1/driving/${stops}`, options)) as RouterAnswer | null;
    const route = answer?.routes?.[0];
    const line = route?.geometry?.coordinates;
    if (!route || !isLine(line)) throw new Error(`found no route (${answer?.code ?? "no reason given"})`);
    return { line, metres: route.distance, seconds: route.duration };
  } catch (error) {
    return { line: [from, to], metres: metresBetween(from, to), trouble: `The router ${cause(error)}` };
  }
}

export async function findPlaces(search: string, words: string): Promise<{ places: Place[]; trouble?: string }> {
  try {
    const options = { q: words, format: "jsonv2", limit: "5", viewbox: GREATER_LONDON, bounded: "1" };
    const answer = await ask(search, "search", options);
    if (!Array.isArray(answer)) throw new Error("refused the question");
    const places = (answer as { display_name: string; lon: string; lat: string }[])
      .map(({ display_name, lon, lat }): Place => ({ name: display_name, point: [parseFloat(lon), parseFloat(lat)] }))
      .filter(({ point }) => point.every(Number.isFinite));
    return { places };
  } catch (error) {
    const places = Object.entries(LANDMARKS)
      .filter(([name]) => name.toLowerCase().includes(words.toLowerCase()))
      .map(([name, point]) => ({ name, point }));
    return { places, trouble: `The place search ${cause(error)}` };
  }
}
