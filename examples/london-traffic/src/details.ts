import L from "leaflet";
import { isSignedOut } from "./brackish";
import { cause, find, make, notice } from "./dom";
import { toMinute } from "./london-time";
import { frame, latLng } from "./map";
import { report } from "./session";
import { badge, grade } from "./severity";
import { shapeOf, versionsBefore, type Disruption, type Shape } from "./traffic";
import { Turns } from "./turns";

/** The chosen disruption: its card, and its streets or area on the map. */
export class Details {
  private readonly card = find("#details", HTMLElement);
  private readonly drawing = L.featureGroup();
  private readonly turns = new Turns();
  private shown: Disruption | null = null;

  constructor(
    private readonly map: L.Map,
    private readonly onClose: () => void,
  ) {
    this.drawing.addTo(map);
  }

  /** Shows a new choice, and moves the map to it. */
  open(disruption: Disruption): void {
    void this.load(disruption, true);
  }

  /** Keeps up with the chosen disruption, which may be at another version in the poll now shown, or not in it. */
  follow(disruption: Disruption | undefined): void {
    if (disruption) {
      if (disruption.modified_at !== this.shown?.modified_at) void this.load(disruption, false);
    } else if (this.shown) {
      const heading = this.heading(this.shown);
      this.close();
      this.card.hidden = false;
      this.card.replaceChildren(heading, notice("This disruption is not listed at the moment shown."));
    }
  }

  close(): void {
    this.turns.take();
    this.shown = null;
    this.card.hidden = true;
    this.drawing.clearLayers();
  }

  private heading({ id, location }: Disruption): HTMLElement {
    const close = make("button", { ariaLabel: "Close the details", onclick: this.onClose }, "×");
    return make("div", { className: "heading" }, make("h2", {}, location ?? id), close);
  }

  private async load(disruption: Disruption, movesMap: boolean): Promise<void> {
    const isLatest = this.turns.take();
    this.shown = disruption;
    this.drawing.clearLayers();
    this.card.hidden = false;
    this.card.replaceChildren(this.heading(disruption), ...facts(disruption));
    try {
      const [shape, earlier] = await Promise.all([shapeOf(disruption), versionsBefore(disruption)]);
      if (!isLatest()) return;
      this.card.append(...this.draw(shape, grade(disruption.severity)), ...updates(earlier));
    } catch (error) {
      if (isSignedOut(error)) report(error);
      else if (isLatest()) this.card.append(notice(`Its streets cannot be shown: ${cause(error)}.`));
    }
    const { latitude, longitude } = disruption;
    const bounds = this.drawing.getBounds();
    if (latitude !== null && longitude !== null) bounds.extend([latitude, longitude]);
    if (movesMap && isLatest() && bounds.isValid()) frame(this.map, bounds);
  }

  /** Returns the words that go with the drawing. */
  private draw({ streets, polygons }: Shape, colour: string): HTMLElement[] {
    const segments = streets.flatMap((street) => street.segments);
    for (const segment of segments) {
      L.polyline(segment.map(latLng), { className: `segment ${colour}`, interactive: false }).addTo(this.drawing);
    }
    const names = streets.map(({ name, closure, directions }) =>
      [name, closure, directions].filter(Boolean).join(" · "),
    );
    const list = make("ul", {}, ...names.map((name) => make("li", {}, name)));
    if (segments.length > 0) return [list];

    for (const polygon of polygons) {
      const rings = polygon.map((ring) => ring.map(latLng));
      L.polygon(rings, { className: `area ${colour}`, interactive: false }).addTo(this.drawing);
    }
    const words = polygons.length > 0 ? "no street segments, so the map shows its area" : "no streets or area for it";
    return [list, make("p", { className: "quiet" }, `TfL gives ${words}.`)];
  }
}

function facts(disruption: Disruption): HTMLElement[] {
  const terms = Object.entries({
    Cause: [disruption.category, disruption.sub_category].filter(Boolean).join(": "),
    Start: toMinute(disruption.starts_at),
    "Planned end": toMinute(disruption.ends_at),
    Updated: toMinute(disruption.modified_at),
    Reference: disruption.id,
  }).flatMap(([term, value]) => (value ? [make("dt", {}, term), make("dd", {}, value)] : []));
  return [
    make("p", {}, badge(disruption.severity), " ", disruption.advice ?? ""),
    make("p", {}, disruption.comments ?? ""),
    make("dl", {}, ...terms),
  ];
}

function updates(earlier: Disruption[]): HTMLElement[] {
  const lines = earlier.map((one) => make("li", {}, `${toMinute(one.modified_at)} · ${one.advice ?? "no advice"}`));
  return lines.length > 0
    ? [make("details", {}, make("summary", {}, "Earlier updates"), make("ul", {}, ...lines))]
    : [];
}
