import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { call, path } from "../../api/client";
import type { Inferred } from "../../api/types";
import { Button } from "../../ui/controls";
import { Failure, Messages, Notice } from "../../ui/states";

export function Infer({ onInferred }: { onInferred: (inferred: Inferred) => void }) {
  const [sample, setSample] = useState("");
  const infer = useMutation({
    mutationFn: () => {
      if (!sample.trim()) throw new Error("Paste a few records first.");
      return call<Inferred>("POST", path`/v1/infer?name=sample`, { body: new Blob([sample]) });
    },
    onSuccess: onInferred,
  });
  return (
    <details>
      <summary>Infer the columns from a sample</summary>
      <div className="stack tight">
        <textarea
          aria-label="Sample"
          rows={5}
          spellCheck={false}
          placeholder="Paste JSON, JSON Lines, or CSV with its header"
          value={sample}
          onChange={(event) => setSample(event.target.value)}
        />
        <Failure error={infer.error} />
        {!!infer.data?.warnings.length && (
          <Notice tone="warn">
            <Messages texts={infer.data.warnings} />
          </Notice>
        )}
        <div className="row">
          <Button busy={infer.isPending} onClick={() => infer.mutate()}>
            Infer columns
          </Button>
          <small>They replace the columns below. The sample is not stored.</small>
        </div>
      </div>
    </details>
  );
}
