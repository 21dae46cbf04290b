import L from "leaflet";
import { isSignedOut } from "./brackish";
import { cause, counted, find, make, notice } from "./dom";
import { instantOf, readingAt, toMinute } from "./london-time";
import { frame, latLng, Picker } from "./map";
import { PlaceField } from "./place-field";
import { findRoute, type Route } from "./services";
import { report } from "./session";
import type { Settings } from "./settings";
import { forecastAlong, type Forecast } from "./traffic";
import { Turns } from "./turns";

/** An hour's worth. With fewer, the forecast is mostly that of other days and hours, however narrow its interval. */
const FEW_POLLS = 6;

/** The journey form, and its route and forecast on the map. */
export class Journey {
  private readonly departure = find("#departure", HTMLInputElement);
  private readonly result = find("#forecast", HTMLElement);
  private readonly drawing = L.layerGroup();
  private readonly turns = new Turns();
  private readonly picker: Picker;
  private readonly origin: PlaceField;
  private readonly destination: PlaceField;

  constructor(
    private readonly map: L.Map,
    private readonly settings: Settings,
  ) {
    this.picker = new Picker(map);
    const around = { map, picker: this.picker, search: settings.place_search, onChange: () => this.forget() };
    this.origin = new PlaceField("origin", around);
    this.destination = new PlaceField("destination", around);
  }

  start(): void {
    this.drawing.addTo(this.map);
    this.departure.oninput = () => this.forget();
    const form = find("#journey", HTMLFormElement);
    form.onsubmit = (event) => {
      event.preventDefault();
      void this.plan();
    };
    form.onreset = () => {
      this.picker.cancel();
      for (const field of [this.origin, this.destination]) field.set(null);
      this.departure.defaultValue = readingAt(Date.now()).slice(0, 16);
    };
    form.reset();
  }

  /** A forecast must not outlast the question that it answers. */
  private forget(): void {
    this.turns.take();
    this.drawing.clearLayers();
    this.result.replaceChildren();
  }

  private async plan(): Promise<void> {
    for (const field of [this.origin, this.destination]) if (!field.place) await field.search();
    const [from, to] = [this.origin.place, this.destination.place];
    const departure = instantOf(this.departure.value);
    this.forget();
    if (departure === null) this.result.append(notice("Give the date and time of leaving."));
    if (!from || !to || departure === null) return;

    const isLatest = this.turns.take();
    this.result.append(make("p", { className: "quiet" }, "Planning…"));
    const route = await findRoute(this.settings.router, from.point, to.point);
    if (!isLatest()) return;
    const className = route.trouble ? "route straight" : "route";
    const line = L.polyline(route.line.map(latLng), { className, interactive: false }).addTo(this.drawing);
    frame(this.map, line.getBounds().pad(0.1));
    this.result.replaceChildren(...summary(route, departure));
    try {
      const forecasts = await forecastAlong(route.line, departure);
      if (!isLatest()) return;
      this.drawCorridors(forecasts);
      line.bringToFront();
      this.result.append(...this.tabulate(forecasts));
    } catch (error) {
      if (isSignedOut(error)) report(error);
      else if (isLatest()) this.result.append(notice(`There is no forecast: ${cause(error)}.`));
    }
  }

  /** Goes by the percentage that is shown, so that two corridors at 50% have one colour. */
  private risk({ probability }: Forecast): "high" | "medium" | "low" {
    const shown = Math.round(probability * 100) / 100;
    return shown >= this.settings.high ? "high" : shown >= this.settings.medium ? "medium" : "low";
  }

  /** Five of TfL's central corridors have the same bounds, so those share a rectangle, in the likeliest one's colour. */
  private drawCorridors(forecasts: Forecast[]): void {
    const labels = new Map<string, HTMLElement>();
    for (const forecast of forecasts.filter((one) => this.risk(one) !== "low")) {
      const bounds = L.latLngBounds([forecast.south, forecast.west], [forecast.north, forecast.east]);
      let label = labels.get(bounds.toBBoxString());
      if (!label) {
        labels.set(bounds.toBBoxString(), (label = make("div")));
        const rectangle = L.rectangle(bounds, { className: `corridor ${this.risk(forecast)}` });
        rectangle.bindTooltip(label, { sticky: true }).addTo(this.drawing).bringToBack();
      }
      label.append(make("div", {}, `${forecast.name}: ${percent(forecast.probability)}`));
    }
  }

  private tabulate(forecasts: Forecast[]): HTMLElement[] {
    if (forecasts.length === 0) return [make("p", {}, "The route crosses none of TfL's corridors.")];
    const titles = ["Corridor", "Disruption", "90% interval"].map((title) => make("th", { scope: "col" }, title));
    const rows = forecasts.map((forecast) => {
      const risk = this.risk(forecast);
      const chance = make("span", { className: `badge ${risk}` }, `${percent(forecast.probability)} ${risk}`);
      const cells = [forecast.name, chance, `${percent(forecast.low)} to ${percent(forecast.high)}`];
      return make("tr", {}, ...cells.map((cell) => make("td", {}, cell)));
    });
    const polls = Math.max(...forecasts.map(({ observations }) => observations));
    const isVague = forecasts.some(({ similarPolls }) => similarPolls < FEW_POLLS);
    return [
      ...(isVague ? [notice("The model has seen little of this day or hour, so this is a rough guess.")] : []),
      make("table", {}, make("thead", {}, make("tr", {}, ...titles)), make("tbody", {}, ...rows)),
      make("p", { className: "quiet" }, `The history has ${counted(polls, "poll")} of these corridors.`),
    ];
  }
}

const percent = (share: number) => `${Math.round(share * 100)}%`;

function summary({ metres, seconds, trouble }: Route, departure: number): HTMLElement[] {
  const driving = seconds === undefined ? "" : `, about ${counted(Math.round(seconds / 60), "minute")} without delays`;
  const length = make("p", {}, `${(metres / 1000).toFixed(1)} km${driving}, leaving ${toMinute(departure)}.`);
  return trouble ? [notice(`${trouble}, so this is a straight line.`), length] : [length];
}
