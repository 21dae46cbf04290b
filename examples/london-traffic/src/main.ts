import "leaflet/dist/leaflet.css";
import "./page.css";
import "./map.css";
import type L from "leaflet";
import { call } from "./brackish";
import { Details } from "./details";
import { cause, find, say } from "./dom";
import { Journey } from "./journey";
import { createMap } from "./map";
import { Markers } from "./markers";
import { checked } from "./settings";
import { Table } from "./table";
import { Timeline } from "./timeline";
import type { Disruption } from "./traffic";

/** Keeps the markers, the table and the details on the same poll and the same choice. */
function showDisruptions(map: L.Map): void {
  let listed: Disruption[] = [];
  let chosen: string | null = null;

  const markers = new Markers(map, choose);
  const table = new Table((id) => {
    choose(id);
    map.getContainer().scrollIntoView({ block: "nearest" });
  });
  const details = new Details(map, () => choose(null));

  /** Returns the chosen disruption, if it is listed. */
  function draw(): Disruption | undefined {
    markers.show(listed, chosen);
    table.show(listed, chosen);
    return listed.find(({ id }) => id === chosen);
  }

  function choose(id: string | null): void {
    chosen = id;
    const disruption = draw();
    if (disruption) details.open(disruption);
    else details.close();
  }

  new Timeline((disruptions) => {
    listed = disruptions;
    details.follow(draw());
  }).start();
}

async function start(): Promise<void> {
  const settings = checked(await call("app/settings.json"));
  find("#generated", HTMLElement).hidden = !settings.generated;
  const credit = find("#map-credit", HTMLAnchorElement);
  credit.textContent = settings.map_credit || "no source is named";
  if (/^https?:/.test(settings.map_credit_link)) credit.href = settings.map_credit_link;

  find("#application", HTMLElement).hidden = false;
  const map = createMap(settings);
  showDisruptions(map);
  new Journey(map, settings).start();
}

start().catch((error: unknown) => {
  say("#moment", "");
  say("#problem", `The page cannot start: ${cause(error)}.`);
});
