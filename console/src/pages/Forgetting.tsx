// What erasures and retention mean for the page in hand.

import { useStatus } from "../api/resources";
import type { ViewStatus } from "../api/types";
import { counted, time } from "../format";
import { Notice } from "../ui/states";

export function PendingErasures() {
  const pending = useStatus().data?.erasures.pending;
  if (!pending) return null;
  return (
    <Notice tone="warn">
      <p>
        <strong>{counted(pending, "erasure")} pending.</strong> The subjects' data may still be stored. A server with
        the <code>batch</code> role finishes the work, and so does <code>brackish erase</code>.
      </p>
    </Notice>
  );
}

export const CompleteSince = ({ view }: { view: ViewStatus | undefined }) =>
  view?.complete_since && (
    <Notice>
      <p>
        Complete from <time>{time(view.complete_since)}</time> UTC. It lacks events that arrived before then and have
        expired.
      </p>
    </Notice>
  );
