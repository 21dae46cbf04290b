/** The map itself: its background, and picking a point on it. */

import L from "leaflet";
import { make, find } from "./dom";
import type { Point } from "./geometry";
import type { Settings } from "./settings";
import { LANDMARKS, THAMES } from "./sketch";

const LONDON = L.latLngBounds([51.33, -0.45], [51.65, 0.22]);

export const latLng = ([longitude, latitude]: Point) => L.latLng(latitude, longitude);

/** Moves at once: Leaflet drops a move that comes during another's animation. */
export function frame(map: L.Map, bounds: L.LatLngBounds): void {
  map.fitBounds(bounds, { padding: [32, 32], maxZoom: 15, animate: false });
}

export function createMap(settings: Settings): L.Map {
  const map = L.map("map", { minZoom: 8, maxZoom: 18, zoomSnap: 0.5 });
  frame(map, LONDON);
  L.control.scale({ imperial: false }).addTo(map);
  wayBack(map).addTo(map);
  // Leaflet takes an attribution as HTML.
  map.attributionControl.setPrefix(false).addAttribution("Powered by TfL Open Data");

  const sketch = sketchOfLondon(map);
  const showSketch = (isShown: boolean) => {
    find("#no-tiles", HTMLElement).hidden = !isShown;
    if (isShown) sketch.addTo(map);
    else sketch.remove();
  };
  if (!settings.tiles) {
    showSketch(true);
    return map;
  }
  // Until a tile comes, since a host that never answers would leave the map blank.
  sketch.addTo(map);
  let loaded = 0;
  L.tileLayer(settings.tiles, { attribution: make("span", {}, settings.map_credit).innerHTML })
    .on("loading", () => (loaded = 0))
    .on("tileload", () => {
      loaded++;
      showSketch(false);
    })
    .on("tileerror", () => showSketch(loaded === 0))
    .addTo(map);
  return map;
}

/** Choosing a disruption zooms far in, where a map without tiles has nothing to find one's way by. */
function wayBack(map: L.Map): L.Control {
  const button = make("button", { type: "button", onclick: () => frame(map, LONDON) }, "All London");
  L.DomEvent.disableClickPropagation(button);
  return Object.assign(new L.Control({ position: "bottomleft" }), { onAdd: () => button });
}

function sketchOfLondon(map: L.Map): L.LayerGroup {
  // Above the tiles, and below all that is drawn.
  map.createPane("sketch").style.zIndex = "250";
  const options = { pane: "sketch", interactive: false };
  const labels = Object.entries(LANDMARKS).map(([name, point]) => {
    const icon = L.divIcon({ className: "landmark", html: make("span", {}, name), iconSize: [120, 16] });
    return L.marker(latLng(point), { ...options, icon, keyboard: false });
  });
  return L.layerGroup([L.polyline(THAMES.map(latLng), { ...options, className: "river" }), ...labels]);
}

/** Lends the map's next click to one asker at a time. */
export class Picker {
  private finish?: (point: Point | null) => void;

  constructor(private readonly map: L.Map) {
    map.on("click", ({ latlng }) => this.finish?.([latlng.wrap().lng, latlng.lat]));
    document.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") this.cancel();
    });
  }

  /** Null if it is cancelled. */
  pick(): Promise<Point | null> {
    this.cancel();
    const container = this.map.getContainer();
    container.classList.add("picking");
    container.scrollIntoView({ block: "nearest" });
    return new Promise((resolve) => {
      this.finish = (point) => {
        this.finish = undefined;
        container.classList.remove("picking");
        resolve(point);
      };
    });
  }

  cancel(): void {
    this.finish?.(null);
  }
}
