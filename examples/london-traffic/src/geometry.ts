/** Longitude, then latitude, as in GeoJSON, TfL's answers and OSRM's. */
export type Point = [number, number];

export interface Box {
  west: number;
  south: number;
  east: number;
  north: number;
}

const EARTH_RADIUS_M = 6_371_000;

/** The Liang-Barsky test: narrows the share of the segment that is inside, an axis at a time. Touching counts. */
function meets(from: Point, to: Point, box: Box): boolean {
  let [enters, leaves] = [0, 1];
  for (const [start, end, one, other] of [
    [from[0], to[0], box.west, box.east],
    [from[1], to[1], box.south, box.north],
  ] as const) {
    if (start === end) {
      if (start < Math.min(one, other) || start > Math.max(one, other)) return false;
    } else {
      const shares = [one, other].map((edge) => (edge - start) / (end - start));
      enters = Math.max(enters, Math.min(...shares));
      leaves = Math.min(leaves, Math.max(...shares));
    }
  }
  return enters <= leaves;
}

export const crosses = (line: Point[], box: Box) => line.some((point, at) => meets(point, line[at + 1] ?? point, box));

/** Along a great circle. */
export function metresBetween([x1, y1]: Point, [x2, y2]: Point): number {
  const radians = Math.PI / 180;
  const haversine = (degrees: number) => Math.sin((degrees * radians) / 2) ** 2;
  const share = haversine(y2 - y1) + Math.cos(y1 * radians) * Math.cos(y2 * radians) * haversine(x2 - x1);
  return 2 * EARTH_RADIUS_M * Math.asin(Math.sqrt(share));
}

const isPoint = (value: unknown): value is Point =>
  Array.isArray(value) && Number.isFinite(value[0]) && Number.isFinite(value[1]);

export const isLine = (value: unknown): value is Point[] =>
  Array.isArray(value) && value.length > 1 && value.every(isPoint);

/** JSON in a string, as TfL sends some fields and Brackish all columns of type JSON. Null if it is broken. */
function parsed(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch {
    return null;
  }
}

const items = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const member = (value: unknown, key: string) => (value as Record<string, unknown> | null | undefined)?.[key];

export interface Street {
  name: string;
  closure: string;
  directions: string;
  segments: Point[][];
}

/** From TfL's `streets`, without any segment that cannot be drawn. */
export function streetsOf(streets: unknown): Street[] {
  return items(parsed(streets)).map((street) => {
    const text = (key: string) => {
      const value = member(street, key);
      return typeof value === "string" ? value : "";
    };
    const segments = items(member(street, "segments")).map((segment) => parsed(member(segment, "lineString")));
    return {
      name: text("name"),
      closure: text("closure"),
      directions: text("directions"),
      segments: segments.filter(isLine),
    };
  });
}

/** The rings of each polygon in a GeoJSON Polygon or MultiPolygon. */
export function polygonsOf(area: unknown): Point[][][] {
  const geometry = parsed(area);
  const [type, coordinates] = [member(geometry, "type"), member(geometry, "coordinates")];
  const polygons = type === "Polygon" ? [coordinates] : type === "MultiPolygon" ? items(coordinates) : [];
  return polygons.map((rings) => items(rings).filter(isLine)).filter((rings) => rings.length > 0);
}
