package protocol

// applyLocally is the whole protocol of a single process: w's record goes straight to the View.
func (m *Machine) applyLocally(w *Write) {
	if w.registration == "" {
		if m.addFenceLocally(w); w.isReleasing() {
			m.view.applyUnlogged(newRelease(w.fenceID))
		}
		return
	}
	if !m.view.isRegistered(w.registration.getName()) {
		m.view.applyUnlogged(w.registration)
	}
	for _, fenced := range m.listFencedWrites() {
		m.addFenceLocally(fenced) // it may affect the new table
	}
}

func (m *Machine) addFenceLocally(w *Write) {
	if m.extendChangeToRegistry(w.change) || !w.isLogged {
		m.view.applyUnlogged(w.buildFence())
		w.isLogged = true
	}
}
