import { find, say } from "./dom";
import { instantOf, readingAt, toSecond } from "./london-time";
import { report } from "./session";
import {
  currentDisruptions,
  disruptionsIn,
  pollingTrouble,
  pollNear,
  watchPolls,
  type Disruption,
  type Span,
} from "./traffic";

/** How long the latest poll passes for the present, and an earlier one for a moment after it. */
const FRESH_MS = 10 * 60_000;
const NEAR_MS = 90 * 60_000;
const CHECK_MS = 3000;

/** A moment in the past. `poll` is set if the user stepped to that very poll. */
interface Moment {
  instant: number;
  poll?: string;
}

/** The time control. It decides which poll is shown, and fetches that poll's disruptions. */
export class Timeline {
  private readonly slider = find("#slider", HTMLInputElement);
  private readonly clock = find("#shown-time", HTMLInputElement);
  private readonly earlier = find("#earlier", HTMLButtonElement);
  private readonly later = find("#later", HTMLButtonElement);
  private readonly live = find("#now", HTMLButtonElement);
  private span: Span | null = null;
  /** Null follows the latest poll. */
  private moment: Moment | null = null;
  private shownPoll: string | null = null;
  private isConnected = false;
  private isBehind = false;
  private isFetching = false;

  constructor(private readonly onDisruptions: (disruptions: Disruption[]) => void) {}

  start(): void {
    this.live.onclick = () => this.goTo(null);
    this.earlier.onclick = () => void this.step("<").catch(report);
    this.later.onclick = () => void this.step(">").catch(report);
    this.slider.oninput = () => {
      this.goTo(this.slider.value === this.slider.max ? null : { instant: this.slider.valueAsNumber * 1000 });
    };
    this.clock.oninput = () => {
      const instant = instantOf(this.clock.value);
      if (instant !== null) this.goTo({ instant });
    };
    this.clock.onblur = () => this.setControls();
    watchPolls(
      (span) => {
        [this.span, this.isConnected] = [span, true];
        this.goTo(this.moment);
      },
      (error) => {
        this.isConnected = false;
        report(error);
      },
    );
    // Polls that stop, and a fetch that failed, bring no news of their own.
    setInterval(() => {
      if (this.isConnected) void (this.isBehind ? this.catchUp() : this.judgeFreshness());
    }, CHECK_MS);
  }

  private goTo(moment: Moment | null): void {
    [this.moment, this.isBehind] = [moment, true];
    this.setControls();
    void this.catchUp();
  }

  private async step(side: "<" | ">"): Promise<void> {
    const from = this.moment?.poll ?? this.shownPoll;
    const poll = from === null ? this.span?.first : await pollNear(side, from);
    if (poll) this.goTo({ instant: Date.parse(poll), poll });
  }

  /** One fetch at a time, so that dragging the slider asks for where it is and not for all that it passed. */
  private async catchUp(): Promise<void> {
    if (this.isFetching) return;
    this.isFetching = true;
    try {
      while (this.isBehind) {
        this.isBehind = false;
        await this.show(this.moment);
      }
    } catch (error) {
      this.isBehind = true;
      report(error);
    } finally {
      this.isFetching = false;
    }
  }

  private async show(moment: Moment | null): Promise<void> {
    // A time is given to the second, and takes in a poll made during that second.
    const end = moment && new Date(moment.instant + 1000).toISOString();
    const poll = end ? (moment.poll ?? (await pollNear("<", end))) : (this.span?.latest ?? null);
    const isShown = moment !== null && poll === this.shownPoll;
    if (!isShown) this.onDisruptions(poll === null ? [] : await (moment ? disruptionsIn(poll) : currentDisruptions()));
    this.shownPoll = poll;
    if (this.isConnected) say("#problem", "");
    say("#moment", poll === null ? "No poll" : `${moment ? "History" : "Live"}: the poll of ${toSecond(poll)}`);
    this.setControls();
    void this.judgeFreshness();
  }

  private setControls(): void {
    const { span, moment, slider, shownPoll } = this;
    this.live.ariaPressed = String(moment === null);
    slider.disabled = span === null;
    this.earlier.disabled = shownPoll === null || shownPoll === span?.first;
    this.later.disabled = span === null || moment === null || shownPoll === span.latest;
    if (span === null) return;
    const instant = moment?.instant ?? Date.parse(span.latest);
    const second = (milliseconds: number) => String(Math.floor(milliseconds / 1000));
    [slider.min, slider.max] = [second(Date.parse(span.first)), second(Date.parse(span.latest))];
    slider.value = second(instant);
    slider.ariaValueText = toSecond(instant);
    if (document.activeElement !== this.clock) this.clock.value = readingAt(instant);
  }

  private async judgeFreshness(): Promise<void> {
    const isLate = this.moment === null && this.caveat() !== "";
    const trouble = isLate ? await pollingTrouble().catch(() => null) : null;
    const caveat = this.caveat();
    say("#freshness", caveat && trouble && this.moment === null ? `${caveat} ${trouble}` : caveat);
  }

  private caveat(): string {
    const { span, moment, shownPoll } = this;
    if (span === null) return "No poll has come from TfL yet.";
    if (moment === null) return Date.now() - Date.parse(span.latest) > FRESH_MS ? "The latest poll is old." : "";
    if (moment.instant > Date.now()) return "That moment is still to come, so this is the latest poll.";
    if (shownPoll === null) return `The history begins at ${toSecond(span.first)}.`;
    const isFar = moment.instant - Date.parse(shownPoll) > NEAR_MS;
    return isFar ? "No poll was made near that moment, so this is the last one before it." : "";
  }
}
