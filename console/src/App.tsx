import { Activity, useEffect, useState } from "react";
import { useSession } from "./api/resources";
import { forgetDrafts } from "./editing/drafts";
import { MeContext } from "./me";
import { Login } from "./pages/Login";
import { Shell } from "./Shell";
import { useKept } from "./ui/hooks";
import { Loaded } from "./ui/states";

export function App() {
  const session = useSession();
  const me = useKept(session.data);
  const [first, setFirst] = useState<string>();
  if (me && !me.open && first === undefined) setFirst(me.name);

  // Nothing that one account has read or typed may be left for the next.
  const isAnother = first !== undefined && me?.name !== first;
  useEffect(() => {
    if (!isAnother) return;
    forgetDrafts();
    location.reload();
  }, [isAnother]);

  return (
    <>
      {!session.data && (
        <main className="gate">
          <Loaded query={session}>{() => <Login hasEnded={first !== undefined} />}</Loaded>
        </main>
      )}
      {me && !isAnother && (
        // Hidden and not removed, so that a session that ends takes no unsaved work with it.
        <Activity mode={session.data ? "visible" : "hidden"}>
          <MeContext value={me}>
            <Shell />
          </MeContext>
        </Activity>
      )}
    </>
  );
}
