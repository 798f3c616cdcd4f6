# An Ansible playbook that puts this clone's last commit on many Pis. docs/install.md says how to run it.
- name: Leave out the Pis that are off, so that they do not stop the others
  hosts: all
  gather_facts: false
  tasks:
    - ansible.builtin.ping:
    - ansible.builtin.group_by: {key: reachable}
      changed_when: false

- name: Upgrade one Pi, then five at a time, and stop at the first failure
  hosts: reachable
  gather_facts: false
  serial: [1, 5]
  max_fail_percentage: 0
  vars:
    commit: "{{ lookup('pipe', 'git rev-parse HEAD') }}"
    # The next release gets a new folder, so the mark goes with the release that it names.
    mark: /opt/crowdgaze/current/commit-{{ commit }}
  tasks:
    - name: Look for this commit
      ansible.builtin.stat: {path: "{{ mark }}"}
      register: installed
    - name: Make a folder on the Pi
      ansible.builtin.tempfile: {state: directory, path: /var/tmp}
      register: folder
      changed_when: false
    - block:
        - when: not installed.stat.exists
          block:
            - name: Make a file here
              ansible.builtin.tempfile: {suffix: .tar}
              delegate_to: localhost
              register: archive
            - name: Pack the commit
              ansible.builtin.command:
                argv: [git, -C, "{{ playbook_dir }}/..", archive, --output, "{{ archive.path }}", "{{ commit }}"]
              delegate_to: localhost
            - name: Send it
              ansible.builtin.unarchive: {src: "{{ archive.path }}", dest: "{{ folder.path }}"}
            - name: Install it
              ansible.builtin.command: "{{ folder.path }}/systemd/install.sh"
              become: true
            - name: Mark it
              ansible.builtin.file: {path: "{{ mark }}", state: touch}
              become: true
          always:
            - name: Tidy up here
              ansible.builtin.file: {path: "{{ archive.path }}", state: absent}
              delegate_to: localhost
        - when: model is defined
          block:
            - name: Send the model
              ansible.builtin.copy:
                src: "{{ [lookup('env', 'PWD'), model] | path_join }}/"
                dest: "{{ folder.path }}/model/"
            - name: Put it in service
              ansible.builtin.command: crowdgaze install-model {{ folder.path }}/model
              become: true
      always:
        - name: Tidy up the Pi
          ansible.builtin.file: {path: "{{ folder.path }}", state: absent}
          become: true
          changed_when: false
