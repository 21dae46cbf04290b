import { hasStatus, type Problem } from "../api/client";
import { Button } from "./controls";
import { Messages, Notice } from "./states";

/** Whether the server refused a change only because it would lose data. */
export const isLossy = (error: unknown): error is Problem => hasStatus(error, 409) && error.losses.length > 0;

/** What a refused change would lose, and the button that makes it anyway. */
export const Losses = ({ losses, verb, onAccept }: { losses: string[]; verb: string; onAccept: () => void }) => (
  <Notice tone="warn">
    <strong>This change would lose data, and is not saved.</strong>
    <Messages texts={losses} />
    <Button className="danger" onClick={onAccept}>
      {verb} and accept the loss
    </Button>
  </Notice>
);
