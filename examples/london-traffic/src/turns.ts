/** Answers may come back in any order, and only the one to the latest question may be shown. */
export class Turns {
  private latest = 0;

  /** Returns a test of whether this turn is still the latest. */
  take(): () => boolean {
    const turn = ++this.latest;
    return () => turn === this.latest;
  }
}
