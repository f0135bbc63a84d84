package integration

import "testing"

func TestScanDoesNotPassWhatItCouldNotRead(t *testing.T) {
	u := newOrdinaryUser(t)
	u.sh("mkdir closed; touch locked; chmod 0 closed locked").ok()
	u.envofs("scan", runSource(), ".").exits(1).says("cannot read ./closed: permission denied", "cannot read ./locked: permission denied")
}

func TestScanFindsAValueThatGitHistoryKeeps(t *testing.T) {
	newUser(t).sh(`
		git init -q
		echo "key: $2" >config; git add config; git commit -qm one
		git rm -q config; git commit -qm two
		git log -p | envofs scan "$1" -`, runSource(), runSecret).exits(3).says(": OPENAI_API_KEY\n").hides("CANARY")
}
