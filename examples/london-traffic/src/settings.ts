/** `[pages.settings]` of brackish.toml. */
export interface Settings {
  tiles: string;
  map_credit: string;
  map_credit_link: string;
  router: string;
  place_search: string;
  medium: number;
  high: number;
  /** Set by `brackish demo --offline`. */
  generated: boolean;
}

const DEFAULTS: Settings = {
  tiles: "",
  map_credit: "",
  map_credit_link: "",
  router: "",
  place_search: "",
  medium: 0.25,
  high: 0.5,
  generated: false,
};

export function checked(given: Record<string, unknown>): Settings {
  for (const [key, value] of Object.entries(given)) {
    if (!(key in DEFAULTS)) throw new Error(`[pages.settings] has the unknown key \`${key}\``);
    const type = typeof DEFAULTS[key as keyof Settings];
    if (typeof value !== type) throw new Error(`\`${key}\` in [pages.settings] must be a ${type}`);
  }
  const settings = { ...DEFAULTS, ...given };
  if (!(settings.medium >= 0 && settings.medium <= settings.high && settings.high <= 1)) {
    throw new Error("[pages.settings] must have 0 ≤ `medium` ≤ `high` ≤ 1");
  }
  return settings;
}
