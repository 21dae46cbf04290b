import { type ReactNode, useState } from "react";
import { useAction } from "../api/resources";
import { Button, Confirm } from "./controls";
import { isLossy, Losses } from "./Losses";
import { Failure } from "./states";

interface Props {
  verb: string;
  name: string;
  remove: (acceptLoss: boolean) => Promise<unknown>;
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
  const submit = (acceptLoss: boolean) => removal.mutate(acceptLoss, { onSuccess: close });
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
          onConfirm={() => submit(false)}
        >
          {children}
          {isLossy(removal.error) ? (
            <Losses losses={removal.error.losses} verb={verb} onAccept={() => submit(true)} />
          ) : (
            <Failure error={removal.error} />
          )}
        </Confirm>
      )}
    </>
  );
}
