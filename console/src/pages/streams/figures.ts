// Figures on what streams have forgotten. Each is shown only where it applies.

import type { StreamStatus } from "../../api/types";
import { clockAndDate, count, exactDuration } from "../../format";

type Figure = [label: string, value: string, remark?: string];

export function removed(streams: StreamStatus[]): Figure[] {
  const erased = streams.reduce((sum, stream) => sum + stream.erased, 0);
  const expired = streams.reduce((sum, stream) => sum + stream.expired, 0);
  const figures: Figure[] = [];
  if (erased) figures.push(["Erased", count(erased)]);
  if (expired || streams.some((stream) => stream.retention_seconds)) figures.push(["Expired", count(expired)]);
  return figures;
}

export function retained({ retention_seconds, complete_since }: StreamStatus): Figure[] {
  const figures: Figure[] = [];
  if (retention_seconds) figures.push(["Retention", exactDuration(retention_seconds)]);
  if (complete_since) figures.push(["Complete from", ...clockAndDate(complete_since)]);
  return figures;
}
