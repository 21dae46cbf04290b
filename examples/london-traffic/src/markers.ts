import L from "leaflet";
import { grade, rank } from "./severity";
import type { Disruption } from "./traffic";

/** A marker for each disruption that has a point. Size tells the severity as well as colour does. */
export class Markers {
  private readonly shown = new Map<string, { marker: L.Marker; version: string }>();

  constructor(
    private readonly map: L.Map,
    private readonly onChoose: (id: string) => void,
  ) {}

  /** Unchanged markers stay, so that an update takes neither the focus nor a click that is under way. */
  show(disruptions: Disruption[], chosen: string | null): void {
    const versions = new Map(disruptions.map(({ id, modified_at }) => [id, modified_at]));
    for (const [id, { marker, version }] of this.shown) {
      if (versions.get(id) === version) continue;
      marker.remove();
      this.shown.delete(id);
    }
    for (const disruption of disruptions) if (!this.shown.has(disruption.id)) this.add(disruption);
    for (const [id, { marker }] of this.shown) marker.getElement()?.classList.toggle("chosen", id === chosen);
  }

  private add({ id, modified_at, severity, location, longitude, latitude }: Disruption): void {
    if (longitude === null || latitude === null) return;
    const size = 11 + 4 * Math.max(1, rank(severity));
    const marker = L.marker([latitude, longitude], {
      icon: L.divIcon({ className: `marker ${grade(severity)}`, iconSize: [size, size] }),
      title: `${severity ?? "Unknown"}: ${location ?? id}`,
      zIndexOffset: 1000 * rank(severity),
    });
    marker.on("click", () => this.onChoose(id));
    marker.on("keypress", ({ originalEvent }) => {
      if (originalEvent.key === "Enter") this.onChoose(id);
    });
    this.shown.set(id, { marker: marker.addTo(this.map), version: modified_at });
  }
}
