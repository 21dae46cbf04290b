import { call, path, unchanged } from "../api/client";
import { cache } from "../api/resources";
import type { Definition } from "../api/types";
import { Remove } from "../ui/Remove";

export function DeleteDefinition({ definition, onDeleted }: { definition: Definition; onDeleted: () => void }) {
  const isStream = definition.kind === "stream";
  const remove = async (acceptLoss: boolean) => {
    await call("DELETE", path`/v1/definitions/${definition.name}?accept_loss=${isStream || acceptLoss}`, {
      headers: unchanged(definition.etag),
    });
    // The page opens the first of its list next, which must not be this one.
    await cache.invalidateQueries({ queryKey: ["resource"] });
    onDeleted();
  };
  return (
    <Remove verb="Delete" name={definition.name} remove={remove}>
      <p>
        {isStream
          ? "Its events will no longer be in any answer. The archive keeps them, and defining the stream again brings them back."
          : "No event is deleted. An admin can bring the definition back by rolling back on the Batch page."}
      </p>
      {definition.kind === "alert" && <p>Its receiver is not told that the rows now firing have resolved.</p>}
    </Remove>
  );
}
