package doctor

import "github.com/envofs/envofs/internal/message"

// checkMembers has nothing to say of a pack with a shared key.
func (f Facts) checkMembers(r *Report) {
	list := f.Pack.Members
	if list == nil {
		return
	}
	r.add(OK, "members", "signed by %s; %s, of whom these can write: %s",
		f.Pack.Signer.Name, message.Count(len(list.Members), "member"), message.Some(list.Writers()))
	exposure, err := f.Pack.Exposure()
	if err != nil {
		r.AddError(Warn, "rotate", err)
	}
	for _, warning := range exposure.Rotate.Warnings() {
		r.add(Warn, "rotate", "%s", warning).fix("replace each where it was issued; then, as a writer, %s", f.howToChange("--set NAME"))
	}
}
