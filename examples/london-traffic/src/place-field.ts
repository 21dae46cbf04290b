import L from "leaflet";
import { find, make, notice } from "./dom";
import { latLng, type Picker } from "./map";
import { findPlaces, type Place } from "./services";
import { Turns } from "./turns";

interface Surroundings {
  map: L.Map;
  picker: Picker;
  /** The place search's address. */
  search: string;
  onChange: () => void;
}

/** One end of a journey, searched by name or picked on the map. */
export class PlaceField {
  private readonly input: HTMLInputElement;
  private readonly found: HTMLElement;
  private readonly pickButton: HTMLButtonElement;
  private readonly pin: L.Marker;
  private readonly turns = new Turns();
  place: Place | null = null;

  constructor(
    private readonly end: "origin" | "destination",
    private readonly around: Surroundings,
  ) {
    this.input = find(`#${end} input`, HTMLInputElement);
    this.found = find(`#${end} .found`, HTMLElement);
    this.pickButton = find(`#${end} .pick`, HTMLButtonElement);
    const icon = L.divIcon({ className: "pin", html: end === "origin" ? "A" : "B", iconSize: [24, 24] });
    this.pin = L.marker([0, 0], { icon, interactive: false, keyboard: false, zIndexOffset: 10_000 });

    // Nominatim's public server forbids searching as the user types.
    this.input.oninput = () => this.set(null);
    find(`#${end} .search`, HTMLButtonElement).onclick = () => void this.search();
    this.pickButton.ariaPressed = "false";
    this.pickButton.onclick = () => void this.pick();
  }

  set(place: Place | null): void {
    this.turns.take();
    this.place = place;
    this.found.replaceChildren();
    if (place) {
      this.input.value = place.name;
      this.pin.setLatLng(latLng(place.point)).addTo(this.around.map);
    } else {
      this.pin.remove();
    }
    this.around.onChange();
  }

  /** One match settles the place. Otherwise the field shows the choices, or what is wrong. */
  async search(): Promise<void> {
    const isLatest = this.turns.take();
    const words = this.input.value.trim();
    if (!words) {
      this.found.replaceChildren(notice(`Name the ${this.end}, or pick it on the map.`));
      return;
    }
    this.found.replaceChildren(make("p", { className: "quiet" }, "Searching…"));
    const { places, trouble } = await findPlaces(this.around.search, words);
    if (!isLatest()) return;
    const choices = places.map((place) =>
      make("button", { type: "button", onclick: () => this.set(place) }, place.name),
    );
    if (places.length === 1 && places[0]) this.set(places[0]);
    else if (places.length > 1) this.found.replaceChildren(make("p", { className: "quiet" }, "Which one?"), ...choices);
    else
      this.found.replaceChildren(notice(`Nothing was found for “${words}”. Try other words, or pick it on the map.`));
    if (trouble) this.found.prepend(notice(`${trouble}, so only a few districts are known.`));
  }

  private async pick(): Promise<void> {
    if (this.pickButton.ariaPressed === "true") {
      this.around.picker.cancel();
      return;
    }
    this.turns.take();
    this.pickButton.ariaPressed = "true";
    this.found.replaceChildren(make("p", { className: "quiet" }, `Click the ${this.end} on the map.`));
    const point = await this.around.picker.pick();
    this.pickButton.ariaPressed = "false";
    if (point) this.set({ name: `${point[1].toFixed(4)}, ${point[0].toFixed(4)}`, point });
    else this.found.replaceChildren();
  }
}
