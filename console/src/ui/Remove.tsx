import { type ReactNode, useState } from "react";
import { useAction } from "../api/resources";
import { Button, Confirm } from "./controls";
import { Failure } from "./states";

interface Props {
  verb: string;
  name: string;
  remove: () => Promise<unknown>;
  children: ReactNode;
}

/** A button that removes something, after saying what follows from that. */
export function Remove({ verb, name, remove, children }: Props) {
  const [isAsking, setAsking] = useState(false);
  const removal = useAction(remove);
  const close = () => {
    setAsking(false);
    removal.reset();
  };
  return (
    <>
      <Button className="quiet-danger" aria-label={`${verb} ${name}`} onClick={() => setAsking(true)}>
        {verb}
      </Button>
      {isAsking && (
        <Confirm
          title={`${verb} ${name}?`}
          action={verb}
          busy={removal.isPending}
          onClose={close}
          onConfirm={() => removal.mutate(undefined, { onSuccess: close })}
        >
          {children}
          <Failure error={removal.error} />
        </Confirm>
      )}
    </>
  );
}
