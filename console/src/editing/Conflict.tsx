import { call, hasStatus } from "../api/client";
import { Button } from "../ui/controls";
import { Code } from "../ui/layout";
import { Notice } from "../ui/states";

/** A write lost the race. `theirs` is what is there now, or null if it was deleted. */
export class LostRace<T> extends Error {
  constructor(readonly theirs: T | null) {
    super("Someone else changed it first.");
  }
}

/** Turns the failed precondition of a write to `address` into a `LostRace`. */
export async function racing<T>(address: string, write: Promise<T>): Promise<T> {
  try {
    return await write;
  } catch (error) {
    if (!hasStatus(error, 412)) throw error;
    const theirs = await call("GET", address).catch((error: unknown) => {
      if (hasStatus(error, 404)) return null;
      throw error;
    });
    throw new LostRace(theirs);
  }
}

interface Props<T> {
  name: string;
  theirs: T | null;
  onKeepMine: () => void;
  onTakeTheirs: (theirs: T) => void;
}

export const Conflict = <T extends { sql: string }>({ name, theirs, onKeepMine, onTakeTheirs }: Props<T>) => (
  <Notice tone="warn">
    <p>
      <strong>
        Someone else {theirs ? "changed" : "deleted"} {name} while you were editing.
      </strong>{" "}
      Yours is not saved, and is still here.
      {theirs && " This is theirs:"}
    </p>
    {theirs && <Code label="Their version">{theirs.sql}</Code>}
    <div className="row">
      <Button onClick={onKeepMine}>{theirs ? "Replace theirs with mine" : "Create it again"}</Button>
      {theirs && <Button onClick={() => onTakeTheirs(theirs)}>Discard mine</Button>}
    </div>
  </Notice>
);
