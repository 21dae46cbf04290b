const WINDOW_MS = 10_000;
const SHORTEST_MS = 500;

/** Turns counters into rates over the last few seconds. */
export class Meter {
  private samples: { at: number; counts: Map<string, number> }[] = [];

  rates(at: number, counts: Map<string, number>): Map<string, number> {
    // The latest sample is kept however old, so that a slow server still gets a rate.
    const latest = this.samples.at(-1);
    this.samples = this.samples.filter((sample) => sample === latest || at - sample.at <= WINDOW_MS);
    const rates = new Map<string, number>();
    for (const [name, count] of counts) {
      const first = this.samples.find((sample) => (sample.counts.get(name) ?? Infinity) <= count);
      if (first && at - first.at >= SHORTEST_MS) {
        rates.set(name, ((count - (first.counts.get(name) ?? 0)) * 1000) / (at - first.at));
      }
    }
    this.samples.push({ at, counts });
    return rates;
  }
}
